#include "daemon/port.h"

#include "base/mem.h"
#include "base/text.h"
#include "wire/ib.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

/* The longest request that the SA takes is a MultiPathRecord with 510 GIDs, at half of this. */
constexpr size_t LONGEST_REQUEST = 16 << 10;
constexpr size_t HEADER_SIZE = sizeof(ib_user_mad_t);

constexpr long SMP_METHODS =
	1L << UMAD_METHOD_GET | 1L << UMAD_METHOD_SET | 1L << UMAD_METHOD_TRAP | 1L << UMAD_METHOD_TRAP_REPRESS;
constexpr long SA_METHODS = 1L << UMAD_METHOD_GET | 1L << UMAD_METHOD_SET | 1L << UMAD_SA_METHOD_GET_TABLE |
			    1L << UMAD_SA_METHOD_GET_MULTI | 1L << UMAD_SA_METHOD_DELETE;

static const struct {
	uint8_t class, version, rmpp_version;
	long methods;
} registrations[] = {
	{ UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1, 0, SMP_METHODS },
	{ UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, SMP_METHODS },
	{ UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 1, SA_METHODS },
};

static struct label describe(const struct local_port *port)
{
	return label_format("%s port %d (0x%016" PRIx64 ")", port->adapter, port->number, port->guid);
}

static size_t list_ports(struct local_port *ports, size_t room, size_t *others)
{
	size_t count = 0;
	struct umad_device_node *devices = umad_init() < 0 ? nullptr : umad_get_ca_device_list();
	umad_sort_ca_device_list(&devices, 0);
	for (const struct umad_device_node *device = devices; device; device = device->next) {
		umad_ca_t adapter;
		if (umad_get_ca(device->ca_name, &adapter) < 0)
			continue;
		for (size_t i = 0; i < UMAD_CA_MAX_PORTS && count < room; i++) {
			const umad_port_t *found = adapter.ports[i];
			/* libibumad says "IB" where the kernel does not say. */
			if (found && strcmp(found->link_layer, "InfiniBand") != 0 &&
			    strcmp(found->link_layer, "IB") != 0) {
				++*others;
			} else if (found) {
				ports[count] = (struct local_port){ .number = found->portnum,
								    .guid = be64toh(found->port_guid),
								    .link_up = found->state >= LINK_INIT,
								    .issm = -1 };
				memcpy(ports[count++].adapter, adapter.ca_name, UMAD_CA_NAME_LEN);
			}
		}
		umad_release_ca(&adapter);
	}
	umad_free_ca_device_list(devices);
	return count;
}

static bool matches(const struct local_port *port, struct port_choice choice)
{
	return (!choice.guid || choice.guid == port->guid) && (choice.number < 0 || choice.number == port->number) &&
	       (!choice.adapter || strcmp(choice.adapter, port->adapter) == 0);
}

bool port_find(struct local_port *port, struct port_choice choice, struct log *log)
{
	struct local_port ports[4 * UMAD_MAX_PORTS];
	size_t others = 0, matching = 0, count = list_ports(ports, countof(ports), &others);
	for (size_t i = 0; i < count; i++)
		if (matches(&ports[i], choice) && (!matching++ || ports[i].link_up > port->link_up))
			*port = ports[i];

	if (matching) {
		log_notice(log, "policysmd " VERSION " on %s%s", describe(port).text,
			   matching > 1 ? label_format(", one of %zu ports; --guid fixes the choice", matching).text
					: "");
	} else if (count) {
		log_notice(log, "error: no InfiniBand port here matches --guid, --ca and --port. This host has:");
		for (size_t i = 0; i < count; i++)
			log_notice(log, "%s, link %s", describe(&ports[i]).text, ports[i].link_up ? "up" : "down");
	} else if (others) {
		log_notice(log, "error: this host's RDMA ports are all Ethernet, which needs no subnet manager");
	} else {
		log_notice(log, "error: no InfiniBand adapter found; its driver and the ib_umad module must be loaded");
	}
	return matching;
}

bool port_open(struct local_port *port, struct log *log)
{
	errno = 0;
	port->device = umad_open_port(port->adapter, port->number);
	if (port->device < 0) {
		log_notice(log, "error: cannot open %s: %s", describe(port).text,
			   errno == EACCES || errno == EPERM
				   ? "no permission for /dev/infiniband/umad*; run as root"
				   : "it has no device under /dev/infiniband; load the ib_umad module");
		return false;
	}
	for (size_t i = 0; i < countof(registrations); i++) {
		long methods[16 / sizeof(long)] = { registrations[i].methods };
		port->agents[i] = umad_register(port->device, registrations[i].class, registrations[i].version,
						registrations[i].rmpp_version, methods);
		if (port->agents[i] < 0) {
			log_notice(log,
				   "error: cannot register for management class 0x%02x on %s: another subnet manager, "
				   "such as opensm, runs on this port, or it is a virtual function",
				   registrations[i].class, describe(port).text);
			return false;
		}
	}
	return true;
}

/* A child that was forked a moment ago still holds the device that its parent has just closed. */
static int open_issm(const char *path)
{
	for (int tries = 1000;; tries--) {
		int fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
		if (fd >= 0 || errno != EAGAIN || !tries)
			return fd;
		usleep(MILLISECOND);
	}
}

bool port_claim(struct local_port *port, struct log *log)
{
	char path[PATH_MAX] = "its issm device";
	errno = ENODEV;
	if (umad_get_issm_path(port->adapter, port->number, path, sizeof path) >= 0)
		port->issm = open_issm(path);
	if (port->issm < 0)
		log_notice(log, "error: cannot become the subnet manager of %s: %s: %s", describe(port).text, path,
			   errno == EAGAIN ? "another subnet manager runs on this port" : strerror(errno));
	return port->issm >= 0;
}

void port_release(struct local_port *port)
{
	if (port->issm >= 0)
		close(port->issm);
	port->issm = -1;
}

void port_send(struct local_port *port, const struct packet *packet)
{
	alignas(uint64_t) uint8_t small[HEADER_SIZE + IB_MAD_SIZE];
	scoped void *large = packet->length > IB_MAD_SIZE ? xcalloc(HEADER_SIZE + packet->length, 1) : nullptr;
	void *umad = large ?: small;
	*(ib_user_mad_t *)umad = (ib_user_mad_t){ .addr = packet->address };
	const struct umad_hdr *header = memcpy(umad_get_mad(umad), packet->bytes, packet->length);
	for (size_t i = 0; i < countof(registrations); i++)
		if (registrations[i].class == header->mgmt_class)
			umad_send(port->device, port->agents[i], umad, packet->length, packet->timeout_ms,
				  packet->retries);
}

/* The size is a host's choice, so running out of memory here is not fatal. */
static bool resize_inbox(struct local_port *port, size_t room)
{
	free(port->inbox);
	port->inbox = calloc(HEADER_SIZE + room, 1);
	port->inbox_room = port->inbox ? room : 0;
	return port->inbox;
}

int port_receive(struct local_port *port, struct packet *packet, int timeout_ms)
{
	if (port->inbox_room != IB_MAD_SIZE && !resize_inbox(port, IB_MAD_SIZE))
		return ENOMEM;
	int length = IB_MAD_SIZE, result = umad_recv(port->device, port->inbox, &length, timeout_ms);
	/* A message stays at the head of the queue until it is read whole, even one that is only to be dropped. */
	while (result == -ENOSPC && length > (int)port->inbox_room) {
		if (!resize_inbox(port, length))
			return ENOMEM;
		result = umad_recv(port->device, port->inbox, &length, 0);
	}
	if (result < 0)
		return result == -ETIMEDOUT || result == -EINTR ? EAGAIN : -result;
	/* The kernel passes on a response only if it was asked for, as a standby asks for the table of groups. */
	uint8_t *bytes = umad_get_mad(port->inbox);
	bool is_request = !(((struct umad_hdr *)bytes)->method & UMAD_METHOD_RESP_MASK);
	if (length < (int)sizeof(struct umad_hdr) || (is_request && length > (int)LONGEST_REQUEST))
		return EAGAIN;
	if (length < IB_MAD_SIZE)
		memset(bytes + length, 0, IB_MAD_SIZE - length);
	*packet = (struct packet){ .address = *umad_get_mad_addr(port->inbox),
				   .bytes = bytes,
				   .length = length,
				   .timed_out = umad_status(port->inbox) };
	return 0;
}
