#include "tally.h"

int mean(const int *values, int count) {
    int sum = 0;
    for (int i = 0; i < count; i++) sum += values[i];
    return sum / count;
}

int largest(const int *values, int count) {
    int best = 0;
    for (int i = 0; i < count; i++) best = values[i] > best ? values[i] : best;
    return best;
}

int smallest(const int *values, int count) {
    int best = 0;
    for (int i = 0; i < count; i++) best = values[i] < best ? values[i] : best;
    return best;
}
