/* notify.h - tells systemd how the daemon is, by the datagrams of sd_notify(3). Without systemd it does nothing. */
#pragma once

void notify(const char *assignments);
