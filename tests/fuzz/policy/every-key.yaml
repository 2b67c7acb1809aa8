version: 1
x-tenant: &tenant {tenant: true, ipoib: true}
port_groups:
  compute: [{hosts: "node[02-15],login1"}, {except: [{hosts: node07}]}]
  storage: [{name: 'oss\d+ (HCA-|mlx5_)\d'}, 0x0002c90300200001-0x0002c90300200004]
  guest_acme: [{switch: 'leaf0[6-7]', ports: 1-4}]
  guest_globex: [{switch: 0x0002c90300300000, ports: [1, 3-4]}]
partitions:
  default: {pkey: 0x7fff, ipoib: true, full: [sm], limited: [all]}
  hpc: {pkey: 0x0010, ipoib: true, index0: true, both: [compute], multicast: {mtu: 4096, rate: 4xEDR}}
  acme: {<<: *tenant, pkey: 0x0100, full: [guest_acme]}
  globex: {<<: *tenant, pkey: 0x8101, full: [guest_globex]}
  lustre: {pkey: 0x0020, full: [storage], limited: [compute, "guest_*"], class: io}
sm:
  priority: 10
  peers: [{ports: [0x0002c90300100001], priority: 15}, {ports: 0x0002c90300100005}]
  secret_file: /etc/policysm/secret
  m_key_file: m_key
  sm_key_file: sm_key
  sa_key_file: sa_key
  m_key_protection: 2
  m_key_lease: 1min
  sl: 0
  poll_interval: 2.5s
  audit_interval: 1h
  takeover_after: 20s
  smp_timeout: 500ms
  max_smps: 16
subnet: {prefix: "fec0::", lmc: 1, timeout: 4s, lids: {0x0002c90300100005: 8, 0x0002c90300100001: 4}}
names: {placeholders: ['', 'localhost.*'], nodes: {0x0002c90300300000: leaf09}}
links:
  drain: [{switch: spine1}]
  disable: []
  max_mtu: 4096
  max_vls: 4
  speeds: [QDR, EDR]
  widths: [4x]
  switch_life: unlimited
  hoq_life: 500ms
  host_hoq_life: 67ms
  vl_stall_count: 3
  error_threshold: 15
multicast:
  defaults: {mtu: 2048, rate: 2.5, qkey: 0x0b1b, packet_life: 1s, sl: 0, tclass: 0, flow_label: 0, hop_limit: 0}
  required_components: {create: 0x130c7, join: [mgid, port_gid, join_state]}
  rules:
    - match: {partition: hpc, mgid: "ff12:401b::/32"}
      required_components: {create: [mgid, port_gid, join_state, pkey]}
    - {match: {mgid: "ff15::/16"}, deny: true}
  groups:
    - {mgid: "ff12:401b::1", partition: default}
    - {mgid: "ff12::7", partition: hpc, qkey: 0xdeadbeef}
  share_solicited_node: false
qos:
  classes:
    compute: {sl: 0, share: 60}
    io: {sl: 1, share: 30, mtu: 2048, rate: 56, packet_life: 268ms}
    urgent: {sl: 2, priority: high}
  default: compute
  rules:
    - {match: {partition: [hpc, lustre], service_id: 0x1060cbc-0x1060cbf}, class: urgent}
    - {match: {pkey: 0x8020, source: [hosts], destination: [], qos_class: "7-9,11"}, class: io}
  tables:
    all: {sl2vl: [0, 1, 2, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 15], vlarb_low: ["0:64", "1:32"]}
    adapters: {vlarb_high: ["2:4"], high_limit: 6}
    switches: {high_limit: 255}
    switch_port0: {}
    routers: {}
sa:
  limits: {mlids: 64, memberships: 4096, services: 16, subscriptions: 8, queued_requests: 64}
