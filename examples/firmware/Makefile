# Both firmwares read $(BUILD)/in.raw and write $(BUILD)/out.raw.
# make run MODEL=amp.nam plays sound: mono, 16 bits, little-endian.
# make listen MODEL=okay_nabu.tflite turns int8 features into scores.
PYTHON ?= python3
MODEL ?= ../../src/wavekiln/demo/overdrive.nam
MODEL_FLAGS ?=
BUILD ?= build

COMPILE = $(PYTHON) -m wavekiln compile "$(MODEL)" $(MODEL_FLAGS) --embed --max-ram 128000
LINK = $(PYTHON) -m ziglang cc -O2 -Wall -Wextra -T board.ld board.c
QEMU = cd "$(BUILD)" && qemu-system-arm -display none -nic none -semihosting

.PHONY: firmware run wake-word listen

firmware:
	$(COMPILE) -o "$(BUILD)/amp" --name amp --target cortex-m7
	$(LINK) -target thumb-freestanding-eabihf -mcpu=cortex_m7+fp_armv8d16 \
		-I "$(BUILD)/amp" pedal.c "$(BUILD)"/amp/*.c -o "$(BUILD)/firmware.elf"

run: firmware
	$(QEMU) -M mps2-an500 -kernel firmware.elf

# This is for a Cortex-M4 without a floating-point unit.
wake-word:
	$(COMPILE) -o "$(BUILD)/wake" --name wake --target cortex-m4
	$(LINK) -target thumb-freestanding-eabi -mcpu=cortex_m4 \
		-I "$(BUILD)/wake" wake_word.c "$(BUILD)"/wake/*.c -o "$(BUILD)/wake_word.elf"

listen: wake-word
	$(QEMU) -M mps2-an386 -kernel wake_word.elf
