/* A host for all three formats. Each format's side is written against headers that others publish. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)

enum { MOST_EVENTS = 64, MOST_PARAMETERS = 32 };

/* `number` is a parameter's place, or for LV2 its port. */
typedef struct { uint32_t frame, number; double value; } event;

typedef struct {
    /* Activates the plug-in, and prints what it says of itself, a tab-separated line for each fact. */
    void (*open)(const char *path, double rate, uint32_t inputs, uint32_t outputs);
    void (*play)(float **in, float **out, uint32_t frames, const event *events, size_t count);
    void (*reset)(void);
    int (*load)(void);
    void (*save)(void), (*close)(void);
} format;

extern const format CLAP, VST3, LV2;

void *symbol(const char *path, const char *name);

/* The state's file, three bytes at a time, as streams may deliver it. */
int32_t read_state(void *data, size_t size);
int32_t write_state(const void *data, size_t size);
