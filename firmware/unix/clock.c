/* An LD_PRELOAD library that offsets the wall clock by CLOCK_OFFSET seconds, for MicroPython and mbedTLS. */
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>

int gettimeofday(struct timeval *now, void *zone) {
    const char *offset = getenv("CLOCK_OFFSET");
    struct timespec real;
    clock_gettime(CLOCK_REALTIME, &real);
    now->tv_sec = real.tv_sec + (offset ? atoll(offset) : 0);
    now->tv_usec = real.tv_nsec / 1000;
    return 0;
}

time_t time(time_t *out) {
    struct timeval now;
    gettimeofday(&now, NULL);
    return out ? *out = now.tv_sec : now.tv_sec;
}
