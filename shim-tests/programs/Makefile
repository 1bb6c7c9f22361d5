# Builds the test programs. Run it through scripts/lib/build-programs, which starts it in the
# output folder, where `src` links to this one.
#
# Each folder in PROGRAMS becomes one binary, from all the .cpp and .hip files in it. The binaries
# in system/ run on every stack. Those in the folder of an unpacked stack, such as 7.2/, name its
# loader, so that they also run under valgrind there.

PROGRAMS := hsa hip opencl dynamic demo hot_path early slow_loader odd_system races
ARCHS ?= gfx906
UNPACKED ?= unpacked
ROCM_PATH ?= /opt/rocm

CXXFLAGS := -std=c++17 -O1 -g1 -Wall -Wextra -Werror -Wno-missing-field-initializers -pthread -MMD -MP \
    -Isrc/common -isystem $(ROCM_PATH)/include -D__HIP_PLATFORM_AMD__
# Unoptimised kernels need instructions that the software GPU lacks.
HIPFLAGS := -std=c++17 -O2 -Wall -Isrc/common
LDFLAGS := -pthread -L$(ROCM_PATH)/lib $(addprefix -Xlinker -rpath=,$(wildcard $(ROCM_PATH)/lib))

MAIN := objects/common/scenario.o
hsa_NEEDS := $(MAIN)
hsa_LIBS := -lhsa-runtime64
hip_NEEDS := $(MAIN) objects/common/kernels.o
hip_LIBS := -lamdhip64 -lhsa-runtime64
opencl_NEEDS := $(MAIN)
opencl_LIBS := -lOpenCL
dynamic_NEEDS := $(MAIN)
hot_path_NEEDS := $(MAIN)
hot_path_LIBS := -lhsa-runtime64
early_NEEDS := $(MAIN) libearly.so
early_LIBS := -Wl,--no-as-needed libearly.so '-Wl,-rpath,$$ORIGIN/..'
slow_loader_NEEDS := $(MAIN)
slow_loader_LIBS := -rdynamic -lhsa-runtime64
odd_system_NEEDS := $(MAIN)
odd_system_LIBS := -rdynamic -lhsa-runtime64
demo_LIBS := -lamdhip64
races_NEEDS := $(MAIN)
races_LIBS := -lamdhip64

LOADED := generated-1.co generated-10.co generated-200.co liblaunches.so

system: $(PROGRAMS:%=system/%) $(ARCHS:%=kernels-%.co) $(LOADED)
$(UNPACKED): $(PROGRAMS:%=$(UNPACKED)/%) kernels-gfx906.co $(LOADED)

.PHONY: system $(UNPACKED)
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:

objects_of = $(patsubst src/%,objects/%.o,$(basename $(wildcard src/$1/*.cpp src/$1/*.hip))) $($1_NEEDS)
link = mkdir -p $(@D) && $(CXX) -o $@ $^ $(LDFLAGS) $($*_LIBS) -ldl

system/%: $$(call objects_of,$$*)
	$(link)

$(UNPACKED)/%: $$(call objects_of,$$*)
	$(link) "-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,$(UNPACKED_LIBS),--dynamic-linker,$(UNPACKED_LOADER)"

# Constructors run in this order, so the kernels are registered first.
libearly.so: objects/common/kernels.o objects/library/constructor.o
	$(CXX) -shared -o $@ $^ $(LDFLAGS) -lamdhip64

liblaunches.so: objects/common/kernels.o objects/library/launches.o
	$(CXX) -shared -o $@ $^ $(LDFLAGS) -lamdhip64

objects/library/%.o: CXXFLAGS += -fPIC

objects/%.o: src/%.cpp src/Makefile
	mkdir -p $(@D) && $(CXX) $(CXXFLAGS) -c -o $@ $<

DEVICE_HEADERS := src/common/kernels.h src/common/device.h

objects/%.o: src/%.hip $(DEVICE_HEADERS) settings
	mkdir -p $(@D) && hipcc $(HIPFLAGS) $(ARCHS:%=--offload-arch=%) -fPIC -c -o $@ $<

kernels-%.co: src/common/kernels.hip $(DEVICE_HEADERS) settings
	hipcc $(HIPFLAGS) --offload-arch=$* --cuda-device-only --no-gpu-bundle-output -c -o $@ $<

generated-%.co: src/common/generated.hip $(DEVICE_HEADERS)
	hipcc $(HIPFLAGS) -DMILLISECONDS=$* --offload-arch=gfx906 --cuda-device-only --no-gpu-bundle-output -c -o $@ $<

-include $(wildcard objects/*/*.d)
