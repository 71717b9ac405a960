/* The floor for a sampling pass: reads the listed files, and parses nothing.
 *
 * The argument names a list with one path a line. A leading "+" means that the file is opened
 * anew on each pass. Each byte on standard input asks for a pass, whose CPU seconds are printed.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MOST_FILES 20000

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    static char *paths[MOST_FILES], buffer[4096];
    static int fds[MOST_FILES];
    FILE *list = argc == 2 ? fopen(argv[1], "r") : NULL;
    int count = 0;
    if (!list) return 2;
    for (; count < MOST_FILES && fscanf(list, "%ms", &paths[count]) == 1; count++)
        fds[count] = paths[count][0] == '+' ? -1 : open(paths[count], O_RDONLY);

    while (getchar() != EOF) {
        double start = cpu_seconds();
        for (int i = 0; i < count; i++) {
            int fd = fds[i] < 0 ? open(paths[i] + 1, O_RDONLY) : fds[i];
            if (pread(fd, buffer, sizeof buffer, 0) < 0) err(1, "%s", paths[i]);
            if (fds[i] < 0) close(fd);
        }
        printf("%f\n", cpu_seconds() - start);
        fflush(stdout);
    }
}
