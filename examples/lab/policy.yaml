# A small lab. Two teams share the switches and a file server, and cannot reach each other.
version: 1

port_groups:
  red: [{hosts: "red[1-4]"}]
  blue: [{hosts: "blue[1-4]"}]

partitions:
  # Every port reaches the SM, and nothing else, through the default partition.
  default: {pkey: 0x7fff, ipoib: true, full: [sm], limited: [all]}

  # index0 makes the team's partition the one that ib0 and MPI use.
  red: {pkey: 0x0010, ipoib: true, index0: true, full: [red]}
  blue: {pkey: 0x0020, ipoib: true, index0: true, full: [blue]}

  # Limited members reach the full member, but not one another.
  files: {pkey: 0x0030, ipoib: true, full: [{hosts: nas}], limited: [red, blue]}
