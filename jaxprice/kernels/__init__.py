"""Fast forms of LPSP's steps. Each names the plain function that defines it, and is tested against that."""
