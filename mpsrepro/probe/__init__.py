"""All that touches torch. It runs inside the build under test.

It needs only the standard library and torch, runs on Python 3.8, and is loaded there under another
package name, so its imports are relative.
"""
