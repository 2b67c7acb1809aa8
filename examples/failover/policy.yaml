# Two SM hosts, on different switches, run this same file. sm1 is master, and sm2 takes over when it fails.
# To change it, copy it to both and reload both. An SM on any other port is reported and never handed the fabric.
version: 1

sm:
  peers:  # port GUIDs, as ibstat shows them
    - {ports: [0x0002c90300040011], priority: 15}  # sm1
    - {ports: [0x0002c90300040071], priority: 14}  # sm2

port_groups:
  compute: [{hosts: "node[01-08]"}]

partitions:
  default: {pkey: 0x7fff, ipoib: true, full: [sm], limited: [all]}
  work: {pkey: 0x0010, ipoib: true, index0: true, full: [compute, {hosts: "files[1-2]"}]}
