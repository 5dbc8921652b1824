// A libgcc_s with a function that the system's lacks, or with -DCLIENT a library that needs it.
int __newer_builtin(void);

#ifdef CLIENT
int use_runtime(void) {
    return __newer_builtin();
}
#else
int __newer_builtin(void) {
    return 0;
}
#endif
