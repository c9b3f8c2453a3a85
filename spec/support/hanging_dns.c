/* For LD_PRELOAD. Any name under .test is 127.0.0.1, but its lookup hangs while the working folder has a file named
   dns-hangs. No query leaves the process. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
  int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **) = dlsym(RTLD_NEXT, "getaddrinfo");
  if (name && strstr(name, ".test")) {
    while (access("dns-hangs", F_OK) == 0) usleep(10000);
    name = "127.0.0.1";
  }
  return real(name, service, hints, found);
}
