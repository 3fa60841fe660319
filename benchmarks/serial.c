/* For serial.py, which preloads it: the processor time for which threads other than the caller hold the GIL.
 * CPython signals one condition variable whenever it drops the GIL, and another whenever it takes it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <time.h>

long nanoseconds_with_gil; /* which the GIL itself guards */
static pthread_cond_t *dropped, *taken;
static _Thread_local pthread_cond_t *latest, *before_latest;
static _Thread_local long taken_at;
static pthread_t caller;

static long thread_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

int pthread_cond_signal(pthread_cond_t *condition) {
    static int (*real)(pthread_cond_t *);
    if (!real) real = dlsym(RTLD_NEXT, "pthread_cond_signal");
    before_latest = latest, latest = condition;
    if (condition == taken) taken_at = thread_time();
    if (condition == dropped && taken_at && !pthread_equal(pthread_self(), caller))
        nanoseconds_with_gil += thread_time() - taken_at;
    return real(condition);
}

/* Call this with the GIL, just after it has been dropped and taken again. */
void start(void) { dropped = before_latest, taken = latest, caller = pthread_self(); }
