# A GPU cloud. Each tenant has a file of its own beside this one: add or remove it, and reload.
version: 1

sm:
  # Tenants have root on their hosts, so M_Key must guard the switches. Make the secret with:
  #   (umask 077; openssl rand -hex 32 > /etc/policysm/secret)
  secret_file: /etc/policysm/secret
  peers:
    - {ports: [0x0002c90300030011], priority: 15}  # mgmt1

port_groups:
  # By GUID or by cable, since a host can call itself what it likes.
  storage: [{switch: service1, ports: 2-3}]

partitions:
  default: {pkey: 0x7fff, ipoib: true, full: [sm], limited: [all]}

  # A port group named tenant_* joins this partition by itself.
  storage: {pkey: 0x0010, ipoib: true, full: [storage], limited: ["tenant_*"]}
