"""Shape and type rules. Each has a twin in C++, which sees the shapes that are only known at run time."""
