#pragma once
#include "topology/names.h"
