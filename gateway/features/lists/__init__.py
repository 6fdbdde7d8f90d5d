"""The shopping list, to-do lists and user-defined lists."""
