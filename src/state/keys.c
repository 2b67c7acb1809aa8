#include "state/keys.h"

#include "base/file.h"
#include "policy/syntax.h"

#include <ctype.h>
#include <errno.h>
#include <nettle/hmac.h>

constexpr size_t KEY_FILE_LIMIT = 4096;
constexpr size_t SHORTEST_SECRET = 8;

static void hmac(const void *key, size_t key_length, const char *purpose, uint64_t number,
		 uint8_t digest[SHA256_DIGEST_SIZE])
{
	struct hmac_sha256_ctx context;
	hmac_sha256_set_key(&context, key_length, key);
	hmac_sha256_update(&context, strlen(purpose) + 1, (const uint8_t *)purpose);
	hmac_sha256_update(&context, sizeof number, (const uint8_t *)&(uint64_t){ htobe64(number) });
	hmac_sha256_digest(&context, SHA256_DIGEST_SIZE, digest);
}

/* Never 0, which is no key, or 1, which is everyone's. */
static uint64_t derive(const uint8_t seed[SHA256_DIGEST_SIZE], const char *purpose, uint64_t number)
{
	uint8_t digest[SHA256_DIGEST_SIZE];
	uint64_t key;
	hmac(seed, SHA256_DIGEST_SIZE, purpose, number, digest);
	memcpy(&key, digest, sizeof key);
	return MAX(be64toh(key), DEFAULT_KEY + 1);
}

/* A relative path starts from the file that gives it, so that it means the same to every program. */
static struct string located(struct string path, struct arena *arena)
{
	const char *file = path.at.source->name;
	scoped char *whole =
		text_format("%.*s%s", *path.text == '/' ? 0 : (int)(basename(file) - file), file, path.text);
	return (struct string){ arena_text(arena, whole), path.at };
}

/*
 * The file, to be freed; or null. Two SM hosts must get one key from it whatever editor saved it, so a BOM, CRs and
 * the white space around it are left out.
 */
static char *read_trimmed(struct string path, size_t *length, struct diags *diags)
{
	size_t size;
	char *text = file_read(path.text, KEY_FILE_LIMIT, &size);
	if (!text) {
		diag_error(diags, path.at, "key-unreadable", "cannot read %s: %s", path.text, strerror(errno));
		diag_fix(diags, "the daemon needs this file, of at most %zu bytes, on each SM host", KEY_FILE_LIMIT);
		return nullptr;
	}
	*length = 0;
	for (size_t i = starts_with(text, BOM) ? strlen(BOM) : 0; i < size; i++)
		if (text[i] != '\r' && (*length || !isspace((unsigned char)text[i])))
			text[(*length)++] = text[i];
	while (*length && isspace((unsigned char)text[*length - 1]))
		--*length;
	explicit_bzero(text + *length, size - *length);
	return text;
}

static bool load_secret(struct string path, struct keys *keys, struct diags *diags)
{
	size_t length;
	scoped char *secret = read_trimmed(path, &length, diags);
	if (!secret)
		return false;
	hmac(secret, length, "policysm seed", 0, keys->seed);
	explicit_bzero(secret, length);
	if (length < SHORTEST_SECRET) {
		diag_error(diags, path.at, "secret-too-short", "the secret in %s has fewer than %zu bytes", path.text,
			   SHORTEST_SECRET);
		diag_fix(diags, "make one with: (umask 077; head -c 32 /dev/urandom | base64 > %s)", path.text);
		return false;
	}
	keys->m_key_per_port = true;
	keys->sm_key = derive(keys->seed, "SM_Key", 0);
	keys->sa_key = derive(keys->seed, "SA key", 0);
	return true;
}

static bool load_number(struct string path, uint64_t *key, struct diags *diags)
{
	size_t length;
	scoped char *text = read_trimmed(path, &length, diags);
	if (!text)
		return false;
	bool good = strlen(text) == length && number_parse(text, key);
	if (!good) {
		diag_error(diags, path.at, "bad-key", "%s does not hold one number of up to 64 bits", path.text);
		diag_fix(diags, "write the key alone, in hex after 0x or in decimal with no leading 0");
	}
	return good;
}

bool keys_load(const struct policy *policy, struct keys *keys, struct diags *diags)
{
	*keys = (struct keys){ .sm_key = DEFAULT_KEY, .sa_key = DEFAULT_KEY };
	struct arena paths = {};
	bool good = !policy->sm.secret_file.text || load_secret(located(policy->sm.secret_file, &paths), keys, diags);
	const struct {
		struct string path;
		uint64_t *key;
	} singles[] = {
		{ policy->sm.m_key_file, &keys->m_key },
		{ policy->sm.sm_key_file, &keys->sm_key },
		{ policy->sm.sa_key_file, &keys->sa_key },
	};
	for (size_t i = 0; i < countof(singles); i++)
		good &= !singles[i].path.text || load_number(located(singles[i].path, &paths), singles[i].key, diags);
	arena_free(&paths);
	if (policy->sm.m_key_file.text) {
		keys->m_key_per_port = false;
		memset(keys->seed, 0, sizeof keys->seed);
	}

	if (good && policy->has_tenants && !keys->m_key_per_port && !keys->m_key) {
		diag_error(diags, policy->sm.m_key_file.at, "bad-key",
			   "an M_Key of 0 protects nothing, and tenants need one");
		diag_fix(diags, "remove sm.m_key_file, so that M_Keys derive from the secret");
		return false;
	}
	return good;
}

uint64_t keys_m_key(const struct keys *keys, uint64_t port_guid)
{
	return keys->m_key_per_port ? derive(keys->seed, "M_Key", port_guid) : keys->m_key;
}

static bool same_keys(const struct keys *a, const struct keys *b)
{
	return a->m_key_per_port == b->m_key_per_port && memcmp(a->seed, b->seed, sizeof a->seed) == 0 &&
	       a->m_key == b->m_key && a->sm_key == b->sm_key && a->sa_key == b->sa_key;
}

bool keyring_promote(struct keyring *ring, const struct keys *keys)
{
	struct keys promoted = *keys;
	size_t place = 0;
	while (place < ring->count && !same_keys(&ring->at[place], keys))
		place++;
	if (!place && ring->count)
		return false;
	if (place == ring->count && ring->count < KEY_HISTORY)
		ring->count++;
	memmove(ring->at + 1, ring->at, MIN(place, KEY_HISTORY - 1) * sizeof *ring->at);
	ring->at[0] = promoted;
	return true;
}
