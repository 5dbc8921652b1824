// For whole degrees of freedom the distribution is a finite series in the angle whose tangent is
// t over their root.
#include "tool/commands/ab/student.h"

#include <math.h>

static double probability_within(double angle, size_t freedom) {
    bool odd = freedom % 2;
    double cosine = cos(angle);
    double term = odd ? cosine : 1;
    double sum = 0;
    for (size_t power = odd; power + 2 <= freedom; power += 2) {
        sum += term;
        term *= cosine * cosine * (double)(power + 1) / (double)(power + 2);
    }
    return odd ? M_2_PI * (angle + sin(angle) * sum) : sin(angle) * sum;
}

double student_critical(double risk, size_t freedom) {
    enum { HALVINGS = 20 };
    double low = 0;
    double high = M_PI_2;
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (low + high) / 2;
        if (1 - probability_within(middle, freedom) > risk)
            low = middle;
        else
            high = middle;
    }
    return sqrt((double)freedom) * tan((low + high) / 2);
}
