#include <stdio.h>

#include "midpoint.h"

int main(void) {
    printf("%u\n", midpoint(3000000000u, 4000000000u));
}
