#include "midpoint.h"

unsigned midpoint(unsigned low, unsigned high) {
    return (low + high) / 2;
}
