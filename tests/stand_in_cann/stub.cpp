// As CANN 8.1's launch stub does, this has the chip's name in an identifier, and registers the code on loading.
extern "C" bool register_kernels();
static const bool STUB = register_kernels();
