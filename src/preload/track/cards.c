#include "preload/track/cards.h"

// Set before the first hook is in place.
struct card_probe cards;
