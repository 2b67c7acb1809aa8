# Tenants who have root on their hosts. Make the secret once, and copy it to each SM host:
#   (umask 077; head -c 32 /dev/urandom | base64 > /etc/policysm/secret)
version: 1

sm:
  secret_file: /etc/policysm/secret

# Hosts are named by where they are cabled, which they cannot change.
port_groups:
  guest_acme: [{switch: leaf01, ports: 1-8}]
  guest_globex: [{switch: leaf01, ports: 9-16}]
  storage: [{switch: leaf02, ports: 1-4}]

x-tenant: &tenant {tenant: true, ipoib: true}

partitions:
  default: {pkey: 0x7fff, full: [sm], limited: [all]}
  acme: {<<: *tenant, pkey: 0x0100, full: [guest_acme]}
  globex: {<<: *tenant, pkey: 0x0101, full: [guest_globex]}
  storage: {pkey: 0x0020, ipoib: true, full: [storage], limited: ["guest_*"]}
