/* What a firmware needs from a board. */
#include <stddef.h>
#include <stdint.h>

/* Returns how many bytes came; 0 at the end. */
size_t board_read(void *data, size_t most);
void board_write(const void *data, size_t size);
