"""What a function reads and writes besides its arguments, and which code is a library's."""
