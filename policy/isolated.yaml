# Teams kept apart, with shared storage. Hosts that no partition names reach only the SM.
# This holds against mistakes; against root on a host, start from tenants.yaml.
version: 1

port_groups:
  team_a: [{hosts: "node[01-16]"}]
  team_b: [{hosts: "node[17-32]"}]
  storage: [{hosts: "nfs[1-2]"}]

partitions:
  default: {pkey: 0x7fff, full: [sm], limited: [all]}
  # index0 makes the partition the one that ib0 and MPI use.
  team_a: {pkey: 0x0010, ipoib: true, index0: true, full: [team_a]}
  team_b: {pkey: 0x0011, ipoib: true, index0: true, full: [team_b]}
  # Limited members reach the full ones, but not each other.
  storage: {pkey: 0x0020, ipoib: true, full: [storage], limited: ["team_*"]}
