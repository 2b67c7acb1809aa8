/* The daemon's port, on a libibumad that behaves as it does over a real kernel, where ibsim's does not. */
#include "base/mem.h"
#include "daemon/port.h"
#include "wire/ib.h"

#include <errno.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static struct world {
	umad_port_t ports[4]; /* one to an adapter */
	struct umad_device_node devices[4];
	size_t count;
	int open_errno, register_errno, registered, waiting[3]; /* the lengths of messages in the queue */
	int issm_busy; /* for this many more opens */
	bool responses;
	int sent_agent, sent_length;
	ib_mad_addr_t sent_to;
	char log[4096];
} world;

int umad_init()
{
	return 0;
}

struct umad_device_node *umad_get_ca_device_list()
{
	for (size_t i = 0; i < world.count; i++)
		world.devices[i] = (struct umad_device_node){ i + 1 < world.count ? &world.devices[i + 1] : nullptr,
							      world.ports[i].ca_name };
	return world.count ? world.devices : nullptr;
}

int umad_sort_ca_device_list(struct umad_device_node **, size_t)
{
	return 0;
}

void umad_free_ca_device_list(struct umad_device_node *)
{
}

int umad_get_ca(const char *name, umad_ca_t *adapter)
{
	*adapter = (umad_ca_t){};
	snprintf(adapter->ca_name, sizeof adapter->ca_name, "%s", name);
	for (size_t i = 0; i < world.count; i++)
		if (strcmp(world.ports[i].ca_name, name) == 0)
			adapter->ports[world.ports[i].portnum] = &world.ports[i];
	return 0;
}

int umad_release_ca(umad_ca_t *)
{
	return 0;
}

int umad_open_port(const char *, int)
{
	return (errno = world.open_errno) ? -EIO : 1024;
}

int umad_register(int, int class, int version, uint8_t rmpp, long methods[16 / sizeof(long)])
{
	bool sa = class == UMAD_CLASS_SUBN_ADM;
	assert_int_equal(version, sa ? 2 : 1);
	assert_int_equal(rmpp, sa);
	assert_int_equal(methods[0], sa ? 0x340006 : 0xA6);
	world.registered++;
	return world.register_errno ? -EPERM : class;
}

int umad_get_issm_path(const char *, int, char *path, int room)
{
	snprintf(path, room, "issm0");
	return 0;
}

int open(const char *path, int flags, ...);
int open(const char *, int, ...)
{
	errno = EAGAIN;
	return world.issm_busy-- > 0 ? -1 : 2048;
}

void *umad_get_mad(void *umad)
{
	return ((ib_user_mad_t *)umad)->data;
}

int umad_send(int, int agent, void *umad, int length, int, int)
{
	world.sent_agent = agent;
	world.sent_length = length;
	world.sent_to = ((ib_user_mad_t *)umad)->addr;
	return 0;
}

int umad_recv(int, void *umad, int *length, int)
{
	int room = *length;
	if (!(*length = world.waiting[0]))
		return -ETIMEDOUT;
	if (*length > room)
		return -ENOSPC;
	*(ib_user_mad_t *)umad = (ib_user_mad_t){ .status = *length == sizeof(struct umad_hdr) ? ETIMEDOUT : 0 };
	memset(umad_get_mad(umad), world.responses ? 0xEE : 0x6E, *length);
	memmove(world.waiting, world.waiting + 1, sizeof world.waiting - sizeof(int));
	world.waiting[countof(world.waiting) - 1] = 0;
	return 0;
}

static void keep_line(struct io *, const char *line)
{
	snprintf(world.log + strlen(world.log), sizeof world.log - strlen(world.log), "%s\n", line);
}

static struct io io = { .write_log = keep_line };
static struct log *logged;
static struct local_port port;

static int set_up(void **)
{
	world = (struct world){ .count = 3,
				.ports = {
					{ .ca_name = "mlx5_0",
					  .portnum = 1,
					  .state = LINK_ACTIVE,
					  .port_guid = htobe64(0xA),
					  .link_layer = "Ethernet" },
					{ .ca_name = "mlx5_1",
					  .portnum = 1,
					  .state = LINK_DOWN,
					  .port_guid = htobe64(0xB),
					  .link_layer = "InfiniBand" },
					{ .ca_name = "mlx5_2",
					  .portnum = 2,
					  .state = LINK_INIT,
					  .port_guid = htobe64(0xC),
					  .link_layer = "InfiniBand" },
					{ .ca_name = "switch0",
					  .portnum = 0,
					  .state = LINK_DOWN,
					  .port_guid = htobe64(0xD),
					  .link_layer = "IB" },
				} };
	port = (struct local_port){};
	logged = log_new(&io);
	return 0;
}

static int tear_down(void **)
{
	free(port.inbox);
	log_free(logged);
	return 0;
}

static void chooses_a_port(void **)
{
	static const struct {
		size_t ports;
		struct port_choice choice;
		uint64_t guid;
		const char *logs;
	} cases[] = {
		{ 3, { .number = -1 }, 0xC, "one of 2 ports" },
		{ 2, { .number = -1 }, 0xB, "mlx5_1 port 1" },
		{ 3, { .guid = 0xB, .number = -1 }, 0xB, "mlx5_1" },
		{ 3, { .adapter = "mlx5_2", .number = 2 }, 0xC, "mlx5_2 port 2" },
		{ 4, { .adapter = "switch0", .number = 0 }, 0xD, "switch0 port 0" },
		{ 3, { .adapter = "mlx5_0", .number = 1 }, 0, "mlx5_1 port 1 (0x000000000000000b), link down" },
		{ 1, { .number = -1 }, 0, "all Ethernet" },
		{ 0, { .number = -1 }, 0, "no InfiniBand adapter" },
	};
	for (size_t i = 0; i < countof(cases); i++) {
		world.count = cases[i].ports;
		*world.log = '\0';
		assert_int_equal(port_find(&port, cases[i].choice, logged) ? port.guid : 0, cases[i].guid);
		assert_non_null(strstr(world.log, cases[i].logs));
	}
}

static void says_why_a_port_does_not_open(void **)
{
	world.register_errno = EINVAL;
	assert_false(port_open(&port, logged));
	assert_non_null(strstr(world.log, "another subnet manager"));
	world.open_errno = EACCES;
	assert_false(port_open(&port, logged));
	assert_non_null(strstr(world.log, "no permission"));
}

static void waits_for_a_child_to_let_go_of_issm(void **)
{
	world.issm_busy = 3;
	assert_true(port_claim(&port, logged));
	world.issm_busy = INT_MAX;
	assert_false(port_claim(&port, logged));
	assert_non_null(strstr(world.log, "issm0: another subnet manager runs on this port"));
}

static void sends_each_class_on_its_registration(void **)
{
	assert_true(port_open(&port, logged));
	assert_int_equal(world.registered, 3);
	static const uint8_t classes[] = { 0x81, 0x01, 0x03 };
	for (size_t i = 0; i < countof(classes); i++) {
		alignas(8) uint8_t bytes[1000] = { 1, classes[i] };
		struct packet packet = { { .lid = 5, .pkey_index = 3, .gid_index = 1, .grh_present = 1 },
					 bytes,
					 .length = i == 2 ? sizeof bytes : 256 };
		port_send(&port, &packet);
		assert_int_equal(world.sent_agent, classes[i]);
		assert_int_equal(world.sent_length, packet.length);
		assert_memory_equal(&world.sent_to, &packet.address, sizeof packet.address);
	}
}

static void long_messages_do_not_stall_reception(void **)
{
	struct packet packet;
	memcpy(world.waiting, (int[]){ 8240, 1 << 20, 256 }, sizeof world.waiting);
	assert_int_equal(port_receive(&port, &packet, 0), 0);
	assert_int_equal(packet.length, 8240);
	assert_int_equal(port_receive(&port, &packet, 0), EAGAIN);
	assert_int_equal(port_receive(&port, &packet, 0), 0);
	assert_int_equal(packet.length, 256);
	assert_int_equal(port.inbox_room, 256);

	world.responses = true; /* such as the table of groups that a standby asks for */
	world.waiting[0] = 1 << 20;
	assert_int_equal(port_receive(&port, &packet, 0), 0);
	assert_int_equal(packet.length, 1 << 20);
}

static void a_time_out_shows_nothing_of_the_mad_before(void **)
{
	struct packet packet;
	memcpy(world.waiting, (int[]){ 256, 24, 0 }, sizeof world.waiting);
	assert_int_equal(port_receive(&port, &packet, 0), 0);
	assert_false(packet.timed_out);
	assert_int_equal(port_receive(&port, &packet, 0), 0);
	assert_true(packet.timed_out);
	assert_memory_equal((const uint8_t *)packet.bytes + 24, (uint8_t[232]){}, 232);
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(chooses_a_port, set_up, tear_down),
		cmocka_unit_test_setup_teardown(says_why_a_port_does_not_open, set_up, tear_down),
		cmocka_unit_test_setup_teardown(waits_for_a_child_to_let_go_of_issm, set_up, tear_down),
		cmocka_unit_test_setup_teardown(sends_each_class_on_its_registration, set_up, tear_down),
		cmocka_unit_test_setup_teardown(long_messages_do_not_stall_reception, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_time_out_shows_nothing_of_the_mad_before, set_up, tear_down),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
