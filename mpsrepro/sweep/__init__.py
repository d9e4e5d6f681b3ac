"""From one bug to its full extent: many ops, dtypes and layouts, grouped by cause."""
