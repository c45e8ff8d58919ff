pools:
  lab:
    machines: [lab-1.example.com, lab-2.example.com]
    ssh:
      user: ci
      key_file: /etc/testyard/ssh/key
      known_hosts: /etc/testyard/ssh/known_hosts

agent:
  cluster:
    model_secret: model
