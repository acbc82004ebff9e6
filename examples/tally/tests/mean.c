#include "tally.h"

int main(void) {
    if (mean((int[]){2, 4}, 2) != 3) return 1;
    return 0;
}
