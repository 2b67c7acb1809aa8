#include "model/site.h"

#include "base/bits.h"
#include "sm/sm.h"

#include <inttypes.h>
#include <sys/stat.h>

static const char *const qos_sections[] = {
	"",
	"qos:\n  classes: {bulk: {sl: 0, share: 70}, io: {sl: 1, share: 30}}\n  default: bulk\n",
	"qos:\n  classes: {bulk: {sl: 0}, io: {sl: 3}, sync: {sl: 9, priority: high}}\n  default: bulk\n",
};

void write_text(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");
	if (!file || fputs(text, file) < 0 || fclose(file) || chmod(path, 0600))
		abort();
}

static void print_members(FILE *out, const struct world *world, uint64_t members, bool by_name)
{
	const char *separator = "";
	each_bit (index, &members, SITE_HOSTS) {
		const struct jack *host = world->hosts.at[index];
		const char *name = host->device->name;
		if (by_name)
			fprintf(out, "%s{hosts: %.*s}", separator, (int)strcspn(name, " "), name);
		else
			fprintf(out, "%s0x%016" PRIx64, separator, host->guid);
		separator = ", ";
	}
}

static void print_partitions(FILE *out, const struct world *world, const struct site *site)
{
	fprintf(out, "partitions:\n  default: {pkey: 0x7fff, ipoib: true, %s}\n",
		site->open ? "full: [all]" : "full: [sm], limited: [all]");
	for (const struct site_partition *p = site->partitions; p < site->partitions + SITE_PARTITIONS; p++) {
		if (!p->pkey)
			continue;
		fprintf(out, "  p%u: {pkey: 0x%04x, ipoib: %s, tenant: %s, full: [", p->pkey, p->pkey,
			p->ipoib ? "true" : "false", p->tenant ? "true" : "false");
		print_members(out, world, p->full, p->by_name);
		fputs("], limited: [", out);
		print_members(out, world, p->limited, p->by_name);
		fputs("]}\n", out);
	}
}

static void print_link(FILE *out, const char *key, const struct jack *jack)
{
	if (jack && jack->number)
		fprintf(out, "  %s: [{switch: 0x%016" PRIx64 ", ports: %u}]\n", key, jack->device->guid, jack->number);
	else if (jack)
		fprintf(out, "  %s: [0x%016" PRIx64 "]\n", key, jack->guid);
}

void site_write(const struct site *site, const struct station *station)
{
	char *text = nullptr;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	fprintf(out, "# site %u\nversion: 1\nsubnet: {lmc: %u}\nsm:\n  priority: %u\n", site->version, site->lmc,
		site->priority);
	if (site->rare_audits)
		fputs("  audit_interval: 3600s\n", out);
	if (site->secret) {
		/* A file for each, so that an older policy still finds its own. */
		struct label path = label_format("%s%u", station->secret_path.text, site->secret);
		write_text(path.text, label_format("a secret long enough to be one, number %u\n", site->secret).text);
		fprintf(out, "  secret_file: %s\n", path.text);
	}
	for (unsigned i = 0; i < MAX_STATIONS && site->peers[i].jack; i++)
		fprintf(out, "%s    - {ports: [0x%016" PRIx64 "], priority: %u}\n", i ? "" : "  peers:\n",
			site->peers[i].jack->guid, site->peers[i].priority);
	print_partitions(out, station->world, site);
	fputs(qos_sections[site->qos], out);
	if (site->drained || site->disabled)
		fputs("links:\n", out);
	print_link(out, "drain", site->drained);
	print_link(out, "disable", site->disabled);
	fclose(out);
	write_text(station->policy_path.text, text);
	free(text);
}

unsigned site_version_at(const struct station *station)
{
	return strtoul(sm_status(station->sm).policy->sources.at->text + strlen("# site "), nullptr, 10);
}

static bool is_among(const struct jack *host, uint64_t members, bool by_name)
{
	each_bit (index, &members, SITE_HOSTS) {
		const struct jack *member = host->device->world->hosts.at[index];
		if (by_name ? !strcmp(member->device->name, host->device->name) : member->guid == host->guid)
			return true;
	}
	return false;
}

unsigned site_key(const struct site_partition *partition, const struct jack *host)
{
	if (partition->pkey && is_among(host, partition->full, partition->by_name))
		return partition->pkey | FULL_MEMBER;
	return is_among(host, partition->limited, partition->by_name) ? partition->pkey : 0;
}

bool site_has_tenants(const struct site *site)
{
	bool any = false;
	for (unsigned i = 0; i < SITE_PARTITIONS; i++)
		any |= site->partitions[i].pkey && site->partitions[i].tenant;
	return any;
}

bool site_is_peer(const struct site *site, const struct jack *jack)
{
	bool any = false;
	for (unsigned i = 0; i < MAX_STATIONS; i++)
		any |= site->peers[i].jack == jack;
	return any;
}

unsigned site_priority(const struct site *site, const struct jack *jack)
{
	for (unsigned i = 0; i < MAX_STATIONS; i++)
		if (site->peers[i].jack == jack)
			return site->peers[i].priority;
	return site->priority;
}
