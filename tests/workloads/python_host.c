// Embeds Python and names one of its types, as PyUnicode_CheckExact does. The linker then copies
// TYPE into this program, and the interpreter uses the copy.
#ifndef TYPE
#define TYPE PyUnicode_Type
#endif

extern char TYPE[];
int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv) {
    return argv[0] == TYPE ? 1 : Py_BytesMain(argc, argv);
}
