/*
 * site.h - a policy as a test thinks of it, the YAML for it, and an oracle for what it means.
 *
 * A site is a plain value. Its sets of hosts are bits by place in world->hosts, so they hold at most 64.
 */
#pragma once
#include "model/model.h"

constexpr unsigned SITE_HOSTS = 64;
constexpr unsigned SITE_PARTITIONS = 5;

struct site_partition {
	uint16_t pkey; /* 1 to 32, or 0 for no partition */
	bool tenant, by_name, ipoib;
	uint64_t full, limited;
};

struct site {
	unsigned version;
	bool open; /* everyone is a full member of the default partition */
	struct site_partition partitions[SITE_PARTITIONS];
	struct {
		const struct jack *jack; /* null for none */
		unsigned priority;
	} peers[MAX_STATIONS];
	unsigned priority, lmc;
	unsigned secret, qos; /* each picks one of several, or none if 0 */
	bool rare_audits; /* so that the audit does not cover for what an event's handling missed */
	const struct jack *drained, *disabled; /* on switches; jack 0 drains the whole of one */
};

/* Replaces a station's policy file, and its secret. */
void site_write(const struct site *site, const struct station *station);
void write_text(const char *path, const char *text);
/* The version of the site that a running station has in force. */
unsigned site_version_at(const struct station *station);

/* The key, with its membership bit, that a host is due in this partition; or 0. */
unsigned site_key(const struct site_partition *partition, const struct jack *host);
bool site_has_tenants(const struct site *site);
bool site_is_peer(const struct site *site, const struct jack *jack);
unsigned site_priority(const struct site *site, const struct jack *jack);
