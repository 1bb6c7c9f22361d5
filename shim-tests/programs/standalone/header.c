/* Calls all of hsatap.h, as C and as C++, in a program that uses no GPU. */

#include "hsatap.h"
#include "hsatap.h"

#include <stdio.h>

int main(void) {
    uint64_t nanoseconds;
    printf("start %d\n", hsatap_start(HSATAP_ALL_DEVICES));
    printf("again %d\n", hsatap_start(1));
    printf("stop %d\n", hsatap_stop(HSATAP_ALL_DEVICES));
    printf("tag %d\n", (int)hsatap_tag(NULL, "label"));
    printf("time %d\n", hsatap_tag_time(1, &nanoseconds));
    puts(hsatap_last_error());
    return 0;
}
