"""What keval writes for a kernel's author: a submission to start from, and a script that repeats a failure."""
