#include "tally.h"

int main(void) {
    if (largest((int[]){2, 4}, 2) != 4) return 1;
    return 0;
}
