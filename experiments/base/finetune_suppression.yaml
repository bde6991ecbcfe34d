# Hairline's suppression after fine-tuning. Training on thin labels leaves few confident pixels,
# so the shipped model's least_support would remove a quarter of the cracks.
model:
  init_args:
    net:
      init_args:
        least_support: 100.0
