# Hairline's own schedules, which its experiments already have. They fit a CPU.
budget: full
