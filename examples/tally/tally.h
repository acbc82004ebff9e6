int mean(const int *values, int count);
int largest(const int *values, int count);
int smallest(const int *values, int count);
