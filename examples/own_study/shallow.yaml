extends: quickstart
model.net: my_nets.Shallow
