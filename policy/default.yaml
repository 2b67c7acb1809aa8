# The open fabric: every port is a full member of one partition, with IPoIB on.
# policysmd has this policy built in, and uses it only on a first run with no other.
version: 1

partitions:
  default: {pkey: 0x7fff, ipoib: true, full: [all]}
