# Builds the stand-in runtime, its test program and the second tool. The tests run it in a folder
# beside the other test programs, where `src` links to this one.

ROCM_PATH ?= /opt/rocm
HEADERS := $(firstword $(wildcard $(ROCM_PATH)/include/hsa) /usr/include/hsa)

# AMD_INTERNAL_BUILD makes hsa_api_trace.h find the headers next to it.
CXXFLAGS := -std=c++17 -O1 -g1 -fPIC -Wall -Wextra -Werror -Wno-missing-field-initializers -pthread \
    -DAMD_INTERNAL_BUILD -Isrc -Isrc/../programs/common -isystem $(HEADERS) -isystem $(ROCM_PATH)/include
INPUTS := src/Makefile $(wildcard src/*.h src/runtime/*.h src/../programs/common/*.h)
RUNTIME := libhsa-runtime64.so.1

objects_of = $(patsubst src/%.cpp,objects/%.o,$(wildcard src/$1/*.cpp))

all: $(RUNTIME) program libnamed-tool.so libpriority-tool.so libsdk-tool.so liblive-tool.so libnetwork-folder.so

.PHONY: all
.DELETE_ON_ERROR:

$(RUNTIME): $(call objects_of,runtime) src/runtime/exports.map
	$(CXX) -shared -pthread -o $@ $(filter %.o,$^) -Wl,-soname,$@,--version-script=src/runtime/exports.map,-z,defs -ldl

program: $(call objects_of,program) ../objects/common/scenario.o $(RUNTIME)
	$(CXX) -pthread -o $@ $^

objects/%.o: src/%.cpp $(INPUTS)
	mkdir -p $(@D) && $(CXX) $(CXXFLAGS) -c -o $@ $<

lib%-tool.so: src/other_tool.cpp $(INPUTS)
	$(CXX) $(CXXFLAGS) -shared -DWAY_IN_$* -o $@ $<

libnetwork-folder.so: src/network_folder.cpp
	$(CXX) $(CXXFLAGS) -shared -o $@ $<
