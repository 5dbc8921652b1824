// Starts a preloaded sanitizer before any library's _init can call into a library that was built
// with it. Link with -nostartfiles and -z initfirst, and define START as the sanitizer's function.
void START(void);

__attribute__((constructor)) static void start(void) {
    START();
}
