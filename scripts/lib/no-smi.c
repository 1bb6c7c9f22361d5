// Takes the place of libamd_smi.so.26, which rocrtst links and Debian lacks.
// rocrtst only prints what it learns from it, so a machine with no sockets will do.

#include <stdint.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 2 };

int amdsmi_init(uint64_t flags) { return SUCCESS; }
int amdsmi_shut_down(void) { return SUCCESS; }

int amdsmi_get_socket_handles(uint32_t *count, void *handles) {
    *count = 0;
    return SUCCESS;
}

#define UNSUPPORTED(name) \
    int name(void) { return NOT_SUPPORTED; }

UNSUPPORTED(amdsmi_get_clk_freq)
UNSUPPORTED(amdsmi_get_gpu_board_info)
UNSUPPORTED(amdsmi_get_gpu_fan_speed)
UNSUPPORTED(amdsmi_get_gpu_fan_speed_max)
UNSUPPORTED(amdsmi_get_gpu_id)
UNSUPPORTED(amdsmi_get_gpu_overdrive_level)
UNSUPPORTED(amdsmi_get_gpu_perf_level)
UNSUPPORTED(amdsmi_get_processor_handles)
UNSUPPORTED(amdsmi_get_processor_type)
UNSUPPORTED(amdsmi_get_temp_metric)
