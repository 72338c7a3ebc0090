// Takes the place of a program that cannot run on a test host, under that program's own command line.
// It runs the command in CHILD, if any, and then uses the share of a core in CORES.
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main() {
  if (*getenv("CHILD") && fork() == 0) execl("/bin/sh", "sh", "-c", "eval exec \"$CHILD\"", (char *)0);
  wait(0);
  double cores = atof(getenv("CORES"));
  if (cores == 0) pause();
  for (;;) {
    for (clock_t end = clock() + cores * CLOCKS_PER_SEC / 10; clock() < end;) {}
    if (cores < 1) usleep((1 - cores) * 1e5);
  }
}
