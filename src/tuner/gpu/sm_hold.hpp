// Holding this process to a part of the GPU, which then behaves as a card with fewer SMs.
#pragma once

namespace chord {

/// Call it before anything else uses the GPU. It changes nothing for other processes.
void hold_to_sms(int sms);

/// 0 if the whole GPU is in use.
int held_sms();

}  // namespace chord
