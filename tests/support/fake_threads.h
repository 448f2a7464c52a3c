#include <stdio.h>
#include <unistd.h>

/* Waits until the other devices' threads have sent their results and ended. */
static void wait_for_threads(int at_most) {
  for (int count = at_most + 1; count > at_most; usleep(1000)) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) && sscanf(line, "Threads: %d", &count) != 1) {}
    fclose(status);
  }
}
