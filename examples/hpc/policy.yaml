# A cluster with Lustre. MPI, file traffic and backups each get their share of a busy link.
version: 1

port_groups:
  compute: [{hosts: "cn[001-016]"}]
  login: [{hosts: "login[1-2]"}]
  lustre: [{name: '(mds|oss)\d+ mlx5_\d'}]
  backup: [{hosts: backup1}]

partitions:
  default: {pkey: 0x7fff, ipoib: true, full: [sm], limited: [all]}

  jobs:
    pkey: 0x0010
    ipoib: true
    index0: true
    full: [compute, login]

  # Clients reach the servers here, and not one another. LNet runs on ib0.8020.
  lustre:
    pkey: 0x0020
    ipoib: true
    full: [lustre]
    limited: [compute, login, backup]
    class: io

qos:
  classes:
    mpi: {sl: 0, share: 60}  # most MPIs use SL 0 without asking
    io: {sl: 1, share: 30}
    bulk: {sl: 2, share: 10}
  default: mpi
  rules:
    - {match: {partition: lustre, source: [backup]}, class: bulk}
    - {match: {partition: lustre, destination: [backup]}, class: bulk}
