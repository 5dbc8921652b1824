// A library with a frame of FRAME bytes. Two builds differ only in how that frame unwinds.
#ifndef FRAME
#define FRAME 256
#endif

void call_back(long (*callback)(void)) {
    volatile char frame[FRAME];
    for (int i = 0; i < FRAME; i++)
        frame[i] = 0x55;
    frame[0] = (char)callback();
}
