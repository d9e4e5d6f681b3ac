"""From a BUILD, as the user names it, to an interpreter that is ready to run."""
