/* Returns the number halfway between low and high, rounded down. */
unsigned midpoint(unsigned low, unsigned high);
